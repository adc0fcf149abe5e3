import { signal } from "./signal.js";

/** A choice that is kept in the browser's storage, where that is allowed. @param {string} name @param {string[]} choices */
function preference(name, choices) {
  const key = `stillair.${name}`;
  const choice = signal(choices[0]);
  try {
    const kept = localStorage.getItem(key);
    if (kept && choices.includes(kept)) choice.set(kept);
    choice.subscribe(() => localStorage.setItem(key, choice.get()));
  } catch {
    // Without storage, a choice lasts as long as the page.
  }
  return { ...choice, next: () => choice.set(choices[(choices.indexOf(choice.get()) + 1) % choices.length]) };
}

export const theme = preference("theme", ["system", "light", "dark"]);
export const zone = preference("zone", ["utc", "local"]);

function applyTheme() {
  document.documentElement.dataset.theme = theme.get();
}
theme.subscribe(applyTheme);
applyTheme();
