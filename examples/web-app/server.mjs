import { readdir, readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { extname } from "node:path";

const TYPES = { ".html": "text/html", ".mjs": "text/javascript" };

createServer(async (request, response) => {
  const name = request.url.split("?")[0].slice(1) || "index.html";
  if (!(await readdir("public")).includes(name)) {
    return response.writeHead(404).end();
  }
  response.writeHead(200, { "content-type": TYPES[extname(name)] ?? "text/plain" });
  response.end(await readFile(`public/${name}`));
}).listen(process.env.PORT ?? 3000, "127.0.0.1");
