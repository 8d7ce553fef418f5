export function servePanel(ctx, faults, bridge) {}
