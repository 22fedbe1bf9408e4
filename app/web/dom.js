// DOM helpers. All elements are created here and strings only become text nodes, so response
// data is never parsed as markup.

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";

export const getElement = (id) => document.getElementById(id);

export function setAttributes(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
}

function populateElement(element, attributes, children) {
  setAttributes(element, attributes);
  for (const child of children.flat()) if (child || child === 0) element.append(child);
  return element;
}

export const createHtml = (tag, attributes = {}, ...children) =>
  populateElement(document.createElement(tag), attributes, children);

export const createSvg = (tag, attributes = {}, ...children) =>
  populateElement(document.createElementNS(SVG_NAMESPACE, tag), attributes, children);

export const createErrorMessage = (error) => createHtml("p", { class: "error" }, error.message);

export const createHint = (...children) => createHtml("p", { class: "hint" }, ...children);

const lastRendered = new WeakMap(); // element -> {outcome, dependency}

/**
 * Fill `element` with the query's error, or with the nodes that `createChildren(value)` returns.
 * While the query is pending, the previous content remains, dimmed. The content is rebuilt only
 * if the outcome or `dependency`, any other input of `createChildren`, has changed.
 */
export function renderQuery(element, query, createChildren, dependency) {
  element.setAttribute("aria-busy", query.isPending);
  const previous = lastRendered.get(element);
  if (previous?.outcome === query.outcome && previous.dependency === dependency) return;
  lastRendered.set(element, { outcome: query.outcome, dependency });
  const { value, error } = query.outcome;
  const children = error ? [createErrorMessage(error)] : value ? createChildren(value) : [];
  element.replaceChildren(...children.filter(Boolean));
}
