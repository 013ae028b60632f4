// Builds and updates the page. Strings only ever become text nodes and attribute values.

export const byId = (id) => document.getElementById(id);

const isShown = (child) => child != null && child !== false && child !== "";

/** `h("a.row", {href}, "text")`. The attributes may be left out, and children may be nested in arrays. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    // The policy forbids the `style` attribute, but not the object.
    if (name === "style") Object.assign(element.style, value);
    else if (isShown(value)) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter(isShown));
  return element;
}

/** Changes only what differs, so that focus, selection and scrolling outlast a refresh. */
export function fill(element, ...children) {
  morph(element, h("div", ...children));
}

function morph(element, model) {
  const wanted = [...model.childNodes];
  while (element.childNodes.length > wanted.length) element.lastChild.remove();
  wanted.forEach((node, index) => {
    const present = element.childNodes[index];
    if (!present) element.append(node);
    else if (!present.cloneNode().isEqualNode(node.cloneNode())) present.replaceWith(node);
    else if (!present.isEqualNode(node)) morph(present, node);
  });
}

/** What the viewer has chosen. It lives in the address, so that any view can be bookmarked. */
export const chosen = () => new URLSearchParams(location.hash.slice(1));

/** The address with these changes. `null` removes a choice. */
export function link(changes) {
  const choices = chosen();
  for (const [name, value] of Object.entries(changes)) {
    if (value == null || value === "") choices.delete(name);
    else choices.set(name, value);
  }
  return `#${choices}`;
}

export const FIRST_PAGE = { after_severity: null, after_stream: null, after_pipeline: null };

export const linkToStream = ({ pipeline, stream }, alert) => link({ pipeline, stream, alert, plot: null, score: null });

/** `options` has a label for each value of the choice `name`. */
export function tabs(name, options, current) {
  const tab = ([value, label]) => h("a", { href: link({ [name]: value }), "aria-current": value === current }, label);
  return options.length > 1 && h("nav.tabs", options.map(tab));
}

export const facts = (pairs) =>
  h("dl", pairs.filter(isShown).map(([term, value, tone]) => [h("dt", term), h(tone ? `dd.${tone}` : "dd", value)]));
