// Element factories. A string child always becomes a text node and is never parsed as HTML.

/** Return a new `tagName` element with the DOM `properties` and the `children` (nodes or strings). */
export function createElement(tagName, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tagName), properties);
  element.append(...children);
  return element;
}

/** Return a button that shows `caption` and calls `onClick`. `ariaLabel` overrides its accessible name. */
export function createButton(caption, onClick, ariaLabel = null) {
  return createElement("button", { type: "button", onclick: onClick, ariaLabel }, caption);
}
