// Builds elements. Text only ever becomes text nodes, never markup.
/* exported byId, html, svg, button, drawSwitch */
"use strict";

/** @typedef {Record<string, string | number | boolean>} Attributes */
/** @typedef {Node | string} Child */

/** @param {string} id */
function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  for (const child of children) element.append(child);
  return element;
}

/** @type {(tag: string, attributes?: Attributes, children?: Child[]) => HTMLElement} */
const html = (tag, attributes = {}, children = []) => filled(document.createElement(tag), attributes, children);

/** @type {(tag: string, attributes?: Attributes, children?: Child[]) => SVGElement} */
const svg = (tag, attributes = {}, children = []) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/**
 * @param {Attributes} attributes
 * @param {Child[]} children
 * @param {() => void} action
 */
function button(attributes, children, action) {
  const element = html("button", attributes, children);
  element.addEventListener("click", action);
  return element;
}

/**
 * A row of buttons, of which one is pressed.
 * @template {{name: string}} T
 * @param {string} id
 * @param {T[]} options
 * @param {T} chosen
 * @param {(option: T) => void} choose
 */
function drawSwitch(id, options, chosen, choose) {
  const each = options.map((option) =>
    button({ "aria-pressed": option === chosen, id: `${id}-${option.name}` }, [option.name], () => choose(option)),
  );
  byId(id).replaceChildren(...each);
}
