// This file saves a table as CSV, by the rules of exporting/rows.py.

/** A spreadsheet takes a cell that begins so for a formula, even in quotes or after spaces. */
const FORMULA = /^(?:[\t\r\n]|[\s\x00\x1c-\x1f\x85]*[-=+@\uff1d\uff0b\uff0d\uff20])/;
/** Excel reads a file as UTF-8 only if it begins with this mark. */
const BYTE_ORDER_MARK = "\ufeff";

function csvCell(value) {
  if (value === null) return "";
  if (typeof value === "number") return String(value);
  if (typeof value === "boolean") return value ? "True" : "False";
  const text = textOf(value);
  return `"${FORMULA.test(text) ? "'" : ""}${text.replaceAll('"', '""')}"`;
}

function downloadCsv(fileName, columns, rows) {
  const line = (valueOf) => `${columns.map((column) => csvCell(valueOf(column))).join(",")}\r\n`;
  const lines = rows.map((row) => line((column) => column.values[row]));
  const file = new Blob([BYTE_ORDER_MARK, line((column) => column.name), lines.join("")], { type: "text/csv" });
  const link = make("a", { href: URL.createObjectURL(file), download: fileName });
  link.click();
  // The browser reads the file after the click has returned.
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
