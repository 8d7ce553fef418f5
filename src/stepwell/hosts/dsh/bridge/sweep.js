export function connectSweep(ctx, bridge) {}
export function registerCompactAll(ctx, bridge) {}
