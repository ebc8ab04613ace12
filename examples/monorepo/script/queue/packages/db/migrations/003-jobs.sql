create table jobs (id serial primary key, name text not null);
