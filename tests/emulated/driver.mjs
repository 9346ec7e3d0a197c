// Starts driver.cpp as WebAssembly. Any other import than these, such as a function of libm, fails.
import fs from "node:fs";

const bytes = (at, length) => new Uint8Array(instance.exports.memory.buffer, at, length);
const env = {
  open: (path) => fs.openSync(Buffer.from(bytes(path, bytes(path).indexOf(0))).toString(), "r+"),
  read: (file, at, length) => fs.readSync(file, bytes(at, length)),
  write: (file, at, length) => fs.writeSync(file, bytes(at, length)),
};
const { instance } = await WebAssembly.instantiate(fs.readFileSync(process.argv[2]), { env });
process.exitCode = instance.exports.main();
