// JSON that keeps every digit: an integer that a Number would round is a BigInt.

BigInt.prototype.toJSON = function () {
  return JSON.rawJSON(String(this));
};

const isRounded = (value, source) => !Number.isSafeInteger(value) && /^-?\d+$/.test(source);

/** Like `JSON.parse`. Throws for a number such as 1e999 too, which would be sent as null. */
export function parseJson(text) {
  if (!/\d{16}|\de\+?\d{3}/i.test(text)) return JSON.parse(text); // a reviver is slow
  return JSON.parse(text, (_key, value, { source }) => {
    if (typeof value !== "number") return value;
    if (isRounded(value, source)) return BigInt(source);
    if (!Number.isFinite(value)) throw new RangeError(`${source} is too large a number`);
    return value;
  });
}

export const sameJson = (one, other) => JSON.stringify(one) === JSON.stringify(other);
