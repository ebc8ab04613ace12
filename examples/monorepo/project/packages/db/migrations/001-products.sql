create table products (name text primary key, cents integer not null);
insert into products values ('tea', 350), ('mug', 900);
