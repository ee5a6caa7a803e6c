// The name that decisions, claims and controls are signed with. This browser remembers it.

const STORED = "agents-stream.reviewer";

export const userName = () => localStorage.getItem(STORED) || undefined;
export const keepUserName = (name) => localStorage.setItem(STORED, name.trim());
