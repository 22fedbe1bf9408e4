// The .npy format: every real dtype, either byte order, and C or Fortran order.

const MAGIC = [0x93, ...new TextEncoder().encode("NUMPY")];
const DATA_OFFSET = 128; // in an encoded file; the format requires a multiple of 64 bytes

function readFloat16(view, offset, isLittleEndian) {
  const bits = view.getUint16(offset, isLittleEndian);
  const [exponent, fraction] = [(bits >> 10) & 31, (bits & 1023) / 1024];
  const magnitude =
    exponent === 31 ? Infinity : (fraction + (exponent > 0)) * 2 ** ((exponent || 1) - 15);
  return bits >> 15 ? -magnitude : magnitude;
}

/** Read NumPy's x86 long double: 80 bits, padded to 16 bytes. */
function readFloat80(view, offset, isLittleEndian) {
  const signAndExponent = view.getUint16(offset + (isLittleEndian ? 8 : 6), isLittleEndian);
  const significand = view.getBigUint64(offset + (isLittleEndian ? 0 : 8), isLittleEndian);
  const sign = signAndExponent >> 15 ? -1 : 1;
  return sign * (Number(significand) / 2 ** 63) * 2 ** ((signAndExponent & 0x7fff) - 16383);
}

const READERS_BY_DTYPE = {
  f2: readFloat16,
  f4: (view, offset, isLittleEndian) => view.getFloat32(offset, isLittleEndian),
  f8: (view, offset, isLittleEndian) => view.getFloat64(offset, isLittleEndian),
  f16: readFloat80,
  i1: (view, offset) => view.getInt8(offset),
  i2: (view, offset, isLittleEndian) => view.getInt16(offset, isLittleEndian),
  i4: (view, offset, isLittleEndian) => view.getInt32(offset, isLittleEndian),
  i8: (view, offset, isLittleEndian) => Number(view.getBigInt64(offset, isLittleEndian)),
  u1: (view, offset) => view.getUint8(offset),
  u2: (view, offset, isLittleEndian) => view.getUint16(offset, isLittleEndian),
  u4: (view, offset, isLittleEndian) => view.getUint32(offset, isLittleEndian),
  u8: (view, offset, isLittleEndian) => Number(view.getBigUint64(offset, isLittleEndian)),
};

export const isNpy = (buffer) => `${new Uint8Array(buffer.slice(0, MAGIC.length))}` === `${MAGIC}`;

/**
 * Return {shape, getValue(indices)} as a view of `buffer`, or null unless it contains a complete,
 * non-empty array of rank 2 or 3.
 */
export function parseNpy(buffer) {
  if (buffer.byteLength < 12) return null;
  const view = new DataView(buffer);
  const isVersion1 = view.getUint8(6) === 1;
  const dataOffset = isVersion1 ? 10 + view.getUint16(8, true) : 12 + view.getUint32(8, true);
  const header = new TextDecoder("latin1").decode(buffer.slice(10, dataOffset));
  const [, byteOrder, dtype] = header.match(/descr['"]\s*:\s*['"]([<>|=]?)(\w+)['"]/) ?? [];
  const shapeText = header.match(/shape['"]\s*:\s*\((.*?)\)/)?.[1];
  const shape = shapeText?.match(/\d+/g)?.map(Number) ?? [];
  if (!Object.hasOwn(READERS_BY_DTYPE, dtype) || ![2, 3].includes(shape.length)) return null;
  const readValue = READERS_BY_DTYPE[dtype];
  const itemSize = Number(dtype.slice(1));
  const isLittleEndian = byteOrder !== ">";
  const countBytes = (lengths) => lengths.reduce((product, length) => product * length, itemSize);
  if (!countBytes(shape) || dataOffset + countBytes(shape) !== buffer.byteLength) return null;
  const isFortranOrder = /fortran_order['"]\s*:\s*True/.test(header);
  const strides = shape.map((_, axis) =>
    countBytes(isFortranOrder ? shape.slice(0, axis) : shape.slice(axis + 1)),
  );
  const getOffset = (indices) =>
    indices.reduce((offset, index, axis) => offset + index * strides[axis], dataOffset);
  return { shape, getValue: (indices) => readValue(view, getOffset(indices), isLittleEndian) };
}

export const createMatrix = (rows) => ({
  frameCount: rows.length,
  classCount: rows[0].length,
  getValue: (frame, id) => rows[frame][id],
});

/** Encode a matrix as little-endian float64 in C order, and return the ArrayBuffer. */
export function encodeNpy({ frameCount, classCount, getValue }, shape = [frameCount, classCount]) {
  const headerText = `{'descr': '<f8', 'fortran_order': False, 'shape': (${shape})}`;
  const header = new TextEncoder().encode(`${headerText.padEnd(DATA_OFFSET - 11)}\n`);
  const view = new DataView(new ArrayBuffer(DATA_OFFSET + 8 * frameCount * classCount));
  new Uint8Array(view.buffer).set([...MAGIC, 1, 0, header.length, 0, ...header]);
  for (let index = 0; index < frameCount * classCount; index++) {
    const value = getValue(Math.floor(index / classCount), index % classCount);
    view.setFloat64(DATA_OFFSET + 8 * index, value, true);
  }
  return view.buffer;
}
