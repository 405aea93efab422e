// The zip format without compression, which gains little on weights. All numbers are little-endian.

import { WeftError } from "./errors.js";

const CRC_TABLE = Uint32Array.from({ length: 256 }, (_, byte) => {
  let crc = byte;
  for (let bit = 0; bit < 8; bit += 1) crc = crc & 1 ? 0xedb88320 ^ (crc >>> 1) : crc >>> 1;
  return crc;
});

async function crc32(blob: Blob): Promise<number> {
  const step = 2 ** 20; // Small enough that the page stays responsive.
  let crc = -1;
  for (let start = 0; start < blob.size; start += step) {
    for (const byte of new Uint8Array(await blob.slice(start, start + step).arrayBuffer())) {
      crc = (CRC_TABLE[(crc ^ byte) & 0xff] as number) ^ (crc >>> 8);
    }
  }
  return ~crc;
}

const u16 = (...values: number[]) =>
  values.flatMap((value) => [value & 0xff, (value >>> 8) & 0xff]);
const u32 = (...values: number[]) => values.flatMap((value) => u16(value, value >>> 16));

function dosTime(date: Date): number[] {
  return u16(
    (date.getHours() << 11) | (date.getMinutes() << 5) | (date.getSeconds() >> 1),
    ((date.getFullYear() - 1980) << 9) | ((date.getMonth() + 1) << 5) | date.getDate(),
  );
}

/** An archive of the files, within `folder` if one is named. It refers to them and copies none. */
export async function zip(files: Iterable<File>, folder = ""): Promise<Blob> {
  const [version, utf8Names, stored] = [20, 0x800, 0];
  const parts: BlobPart[] = [];
  const directory: number[] = [];
  let [count, offset] = [0, 0];
  for (const file of files) {
    const name = new TextEncoder().encode(folder ? `${folder}/${file.name}` : file.name);
    if (offset + file.size >= 2 ** 32 - 2 ** 20) {
      throw new WeftError("unsupported", "The files exceed a zip's 4 GiB; save them one by one.");
    }
    const facts = [
      ...u16(version, utf8Names, stored),
      ...dosTime(new Date()),
      ...u32(await crc32(file), file.size, file.size),
      ...u16(name.length, 0),
    ];
    const header = Uint8Array.from([...u32(0x04034b50), ...facts, ...name]);
    // After the facts: no comment, disk 0, no attributes, and where the header lies.
    directory.push(...u32(0x02014b50), ...u16(version), ...facts);
    directory.push(...u16(0, 0, 0), ...u32(0, offset), ...name);
    parts.push(header, file);
    offset += header.length + file.size;
    count += 1;
  }
  const end = [
    ...u32(0x06054b50),
    ...u16(0, 0, count, count),
    ...u32(directory.length, offset),
    0,
    0,
  ];
  return new Blob([...parts, Uint8Array.from([...directory, ...end])], { type: "application/zip" });
}
