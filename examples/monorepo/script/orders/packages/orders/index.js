import { query } from "@shop/db";

/** Places an order, and gives its total in cents. */
export function order(product, quantity) {
  const sql = `insert into orders values (:'product', :'quantity')
    returning quantity * (select cents from products where name = product)`;
  return Number(query(sql, { product, quantity }));
}
