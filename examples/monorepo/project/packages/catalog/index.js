import { query } from "@shop/db";

export const products = () => query("select name from products order by name").split("\n");
