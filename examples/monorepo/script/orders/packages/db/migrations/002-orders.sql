create table orders (product text references products, quantity integer check (quantity > 0));
