export const name = 'stepwell';

export function apply() {}
