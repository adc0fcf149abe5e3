// The token of `stillair ui`. It comes in the address's fragment, which a browser sends nowhere. It is not
// kept in a cookie, since every port of this machine would get that.
const KEY = "stillair.token";

/** @type {string | null} */
let unstored = null;

/** Keep the address's token, and take it out of the address, so that a link can be shared. */
export function takeToken() {
  const [, given] = location.hash.match(/^#token=([\w-]+)$/) ?? [];
  if (!given) return false;
  try {
    localStorage.setItem(KEY, given);
  } catch {
    unstored = given;
  }
  history.replaceState(null, "", "#/");
  return true;
}

/** The token is read each time, so that opening a new address in one tab serves them all. */
export function token() {
  try {
    return unstored ?? localStorage.getItem(KEY);
  } catch {
    return null;
  }
}
