// Goes through most of the built-in objects. Its value is what the check compares.
var lines = [], words = [], seed = 7;
function next() { return seed = (seed * 1103 + 12345) % 65521; }
for (var i = 0; i < 20000; i++) words.push(next().toString(36));
words.sort();
var counts = words.reduce(function (seen, word) { seen[word[0]] = (seen[word[0]] || 0) + 1; return seen; }, {});
lines.push(JSON.stringify(JSON.parse(JSON.stringify(counts)), null, 1));
lines.push(words.join(" ").replace(/\b(\w)(\w*)\1\b/g, "<$2>").split("<").length);
lines.push([Math.sqrt(2), Math.pow(1.5, 20), 1 / 3, 1e21].map(function (x) { return x.toPrecision(12); }).join());
lines.push(new Date(Date.UTC(2001, 1, 28, 23, 59) + 6e4).toISOString(), encodeURIComponent("größe ß".toUpperCase()));
lines.push(Duktape.enc("base64", new Uint8Array([1, 2, 254, 255])), new DataView(new ArrayBuffer(8)).getFloat64(0));
try { null.field; } catch (error) { lines.push(error.name); } finally { lines.push(eval("(function (a) { return a << 3; })")(5)); }
lines.push(new Proxy({}, { get: function (_, key) { return key + "!"; } }).proxied);
function fibonacci(n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
lines.push(fibonacci(26));
lines.join("\n");
