// Light or dark, as the system says until the button says otherwise, and its colours for canvases.
import { byId } from "dom";

const root = document.documentElement;
const colours = new Map();

export function colour(name) {
  if (!colours.has(name))
    colours.set(name, getComputedStyle(root).getPropertyValue(`--${name}`).trim());
  return colours.get(name);
}

export function followTheme(onChange) {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const choose = (dark) => {
    root.dataset.theme = dark ? "dark" : "light";
    colours.clear();
    onChange();
  };
  system.onchange = () => choose(system.matches);
  byId("theme").onclick = () => choose(root.dataset.theme !== "dark");
  choose(system.matches);
}
