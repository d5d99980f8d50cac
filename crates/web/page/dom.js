// Builds elements. Every string becomes a text node or an attribute's value, and never markup.

/**
 * @typedef {Node | string | number | null | undefined | false} Leaf
 * @typedef {Leaf | Leaf[] | (Leaf | Leaf[])[]} Child
 * @typedef {Record<string, string | number | boolean | null | undefined | Listener | Style>} Attributes
 * @typedef {(event: never) => unknown} Listener
 * @typedef {Record<string, string>} Style
 */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes | string} [attributes] A string is the class.
 * @param {Child[]} children
 */
export function html(tag, attributes = {}, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

/**
 * @template {keyof SVGElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes | string} [attributes]
 * @param {Child[]} children
 */
export function svg(tag, attributes = {}, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * Replaces all that is in `element`.
 * @param {Element} element
 * @param {Child[]} children
 */
export function show(element, ...children) {
  const fragment = document.createDocumentFragment();
  for (const child of children.flat(2)) {
    if (child instanceof Node) fragment.append(child);
    else if (child || child === 0) fragment.append(String(child));
  }
  element.replaceChildren(fragment);
}

/**
 * @template {HTMLElement | SVGElement} Built
 * @param {Built} element
 * @param {Attributes | string} attributes
 * @param {Child[]} children
 */
function filled(element, attributes, children) {
  const all = typeof attributes === "string" ? { class: attributes || null } : attributes;
  for (const [name, value] of Object.entries(all)) {
    if (value === null || value === undefined || value === false) continue;
    if (typeof value === "function") {
      element.addEventListener(name.slice("on".length), /** @type {EventListener} */ (value));
    } else if (typeof value === "object") {
      // The Content-Security-Policy forbids the `style` attribute, but allows this.
      for (const [property, text] of Object.entries(value)) {
        element.style.setProperty(property, text);
      }
    } else {
      element.setAttribute(name, value === true ? "" : String(value));
    }
  }
  show(element, ...children);
  return element;
}

/**
 * Whether a key press is meant for the page, and not for a field or the browser.
 * @param {KeyboardEvent} event
 */
export function isShortcut(event) {
  const fields = `input, dialog, ${event.key.length === 1 ? "main " : ""}select`;
  const isTyping = event.target instanceof Element && event.target.closest(fields);
  return !(isTyping || event.ctrlKey || event.metaKey || event.altKey);
}

export function isDark() {
  return document.documentElement.dataset.theme === "dark";
}
