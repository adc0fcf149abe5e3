import { ApiError, api, own } from "./api.js";
import { useLoad } from "./polling.js";
import { signal } from "./signal.js";

const SYNC_EVERY = 120_000;
const TICK = 5_000;

/** Whether the user may make changes. This is null until the API has answered. */
export const mayChange = signal(/** @type {boolean | null} */ (null));

export const stackName = signal("");

let ahead = 0;
const ticks = signal(0);
const tick = () => ticks.set(ticks.get() + 1);
setInterval(() => document.hidden || tick(), TICK);

/** The stack's time in milliseconds. A local stack's clock may be years from the browser's. */
export const now = () => Date.now() + ahead;

/** `now()`, for a component that should follow it. */
export function useNow() {
  ticks.use();
  return now();
}

export const useMayChange = () => mayChange.use() === true;

async function checkRights() {
  try {
    await api.post(own`/me/operator`);
    mayChange.set(true);
  } catch (error) {
    if (!(error instanceof ApiError && error.status === 403)) throw error;
    mayChange.set(false);
  }
}

/** @returns {Promise<{user: string, stack: string}>} */
async function introduce() {
  const { user, stack, now: time } = await api.get(own`/me`);
  ahead = Date.parse(time) - Date.now();
  tick();
  stackName.set(stack);
  if (mayChange.get() === null) await checkRights();
  return { user, stack };
}

/** Only the shell calls this. It keeps the clock and the rights up to date. */
export const useSession = () => useLoad(introduce, [], { poll: true, every: SYNC_EVERY });
