// What is wrong, how to fix it, and making sure that the user is told.

export const REINSTALL = 'Run `stepwell dsh install` and restart DSH; `stepwell dsh doctor` checks the rest.';
export const UPGRADE = 'Upgrade Stepwell, or use a DSH that it supports; `stepwell dsh doctor` says which.';
export const DIAGNOSE = 'If this keeps happening, run `stepwell dsh doctor`.';

export class Fault extends Error {
  /** @param {string} problem @param {string} fix */
  constructor(problem, fix) {
    super(problem);
    this.fix = fix;
  }
}

export class Faults {
  /** @type {{problem: string, fix: string, log: string} | null} */
  current = null;
  log = '';

  /** @param {unknown} error */
  report(error) {
    const problem = error instanceof Error ? error.message : String(error);
    if (problem === this.current?.problem) return;
    this.current = { problem, fix: error instanceof Fault ? error.fix : DIAGNOSE, log: this.log };
    warn(this.describe());
  }

  clear() {
    this.current = null;
  }

  describe() {
    if (!this.current) return '';
    const { problem, fix, log } = this.current;
    const where = log ? ` The log is ${log}` : '';
    return `${problem.replace(/\.$/, '')}. DSH's own compaction is in use meanwhile. ${fix}${where}`;
  }
}

/** In the `sdk` profile, stdout is the SDK's channel. @param {string} text */
export function warn(text) {
  process.stderr.write(`Stepwell: ${text}\n`);
}
