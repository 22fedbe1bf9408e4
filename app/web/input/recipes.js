// Buttons that add a predefined field to the `find` option.

import { createHtml, getElement } from "../dom.js";
import { buildFindOption } from "../requests.js";

// `date` and `total` are copied from docs/fields.md, which explains them.
export const RECIPES = {
  date: {
    pattern: String.raw`(?i)((0?[1-9]|[12]\d|3[01])[-/.](0?[1-9]|1[0-2])|(0?[1-9]|1[0-2])/(0?[1-9]|[12]\d|3[01]))[-/.](19|20)?\d\d|(0?[1-9]|[12]\d|3[01])[-/ ](JAN|FEB|MAR|APR|MAY|JUN|JUL|AUG|SEP|OCT|NOV|DEC)[A-Z]*[-/ ](19|20)\d\d|(19|20)\d\d-(0?[1-9]|1[0-2])-(0?[1-9]|[12]\d|3[01])`,
    not_preceded_by: String.raw`(?i)\d\.|\bv(er|ersion)?[.:]? ?`,
    not_followed_by: String.raw`\.\d`,
  },
  total: {
    pattern: String.raw`TOTAL( AMOUNT| DUE| PAYABLE| SALES)?( \(?INC(L|LUDING|LUSIVE)?\b[A-Z. @]*(\d\d?%)?\)?)?[: ]*([$€£]|RM)? ?(?P<amount>-?(\d{1,3}(,\d{3})+|\d+)\.\d\d)`,
    not_preceded_by: String.raw`(SUB|TAX|VAT|GST)[- ]*`,
    not_followed_by: String.raw` +[\d,]+\.\d\d`,
    ignore_case: true,
  },
  iban: {
    pattern: String.raw`[A-Z]{2}\d\d[A-Z0-9]{11,30}`,
    check: "iban",
    ignore: " ",
    confusable: ["O0", "I1"],
  },
  card: { pattern: String.raw`\d{15,16}`, check: "luhn", ignore: " -" },
};

/** Serialize `fields` as JSON, with one field per line. */
export function formatFindFields(fields) {
  const lines = Object.entries(fields).map(
    ([name, field]) => `${JSON.stringify(name)}: ${JSON.stringify(field)}`,
  );
  return `{${lines.join(",\n ")}}`;
}

function readFindFields() {
  try {
    return JSON.parse(buildFindOption(getElement("find").value));
  } catch {
    return {};
  }
}

export function addRecipeButtons(onChange) {
  for (const [name, recipe] of Object.entries(RECIPES)) {
    const button = createHtml("button", { type: "button" }, `+ ${name}`);
    button.addEventListener("click", () =>
      onChange(formatFindFields({ ...readFindFields(), [name]: recipe })),
    );
    getElement("recipes").append(button);
  }
}
