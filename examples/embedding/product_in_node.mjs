// Learns to multiply from a grid of 5 by 5 pairs, and then multiplies a pair that is not on it.
//
//   gradc compile product.json --triple wasm32 --emit shared --bindings js -o product.wasm
//   node product_in_node.mjs
import { readFile } from "node:fs/promises";
import Model from "./product.mjs";

const grid = [-1, -0.5, 0, 0.5, 1];
const x = grid.flatMap((a) => grid.map((b) => [a, b])), target = x.map(([a, b]) => a * b);

const model = await Model.create(await readFile(new URL("product.wasm", import.meta.url)));
for (let step = 0; step < 1000; ++step) model.train_step(25, x, target);
console.log("0.3 * -0.7 is about", model.forward(1, [0.3, -0.7])[0]);
