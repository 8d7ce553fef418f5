// What is wrong with Stepwell as a whole, and how to fix it. notices.js makes sure that the user is told.
/** @import { Text } from './words.js' */
import { lines, Refusal, say, text } from './words.js';

export const REINSTALL = text('fix.reinstall');
export const UPGRADE = text('fix.upgrade');
export const DIAGNOSE = text('fix.diagnose');

export class Fault extends Refusal {
  /** @param {Text | string} problem @param {Text | string} fix */
  constructor(problem, fix) {
    super(problem);
    this.fix = fix;
  }
}

export class Faults {
  /** @type {Fault | null} */
  current = null;
  /** The latest, which may have passed. @type {{fault: Fault, at: Date} | null} */
  last = null;
  count = 0;
  log = '';

  /** @param {unknown} error */
  report(error) {
    const fault = error instanceof Fault ? error : new Fault(text('fault.unexpected', { error }), DIAGNOSE);
    if (this.isCurrent(fault)) return;
    this.current = fault;
    this.last = { fault, at: new Date() };
    this.count += 1;
    warn(this.describe());
  }

  /** Each failed restart makes a new error for the same fault. @param {unknown} error */
  isCurrent(error) {
    return error instanceof Fault && error.message === this.current?.message;
  }

  clear() {
    this.current = null;
  }

  /** The latest fault. Its first line stands alone, since the chat shows the rest only on a click. */
  describe() {
    if (!this.last) return null;
    const { fault, at } = this.last;
    const values = { problem: fault, fix: fault.fix, time: at.toTimeString().slice(0, 8) };
    return lines(
      text(this.current ? 'fault.current' : 'fault.past', values),
      this.count > 1 && text('fault.count', { count: this.count }),
      this.log && text('fault.log', { path: this.log }),
    );
  }
}

/** In the `sdk` profile, stdout is the SDK's channel. @param {unknown} what */
export function warn(what) {
  process.stderr.write(`Stepwell: ${say(what).replaceAll('\n', ' ')}\n`);
}
