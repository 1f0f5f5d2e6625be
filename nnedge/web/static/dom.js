// Small helpers. Text from the plant only ever goes in through textContent.

export const $ = (selector, within = document) => within.querySelector(selector);

export function element(name, text, properties = {}) {
  return Object.assign(document.createElement(name), { textContent: text }, properties);
}

export function shown(value, digits = 4) {
  if (value === null) return "–";
  return Math.abs(value) >= 10 ** digits ? value.toFixed(0) : value.toPrecision(digits);
}

export function notice(selector, text) {
  Object.assign($(selector), { textContent: text ?? "", hidden: !text });
}
