import { query } from "@shop/db";

export const push = (name) => query("insert into jobs (name) values (:'name')", { name });

export const take = () => query("delete from jobs where id = (select min(id) from jobs) returning name");
