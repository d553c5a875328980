// The memory namespaces that a team shares. Both the store and the agent's permissions depend on them.

/** Namespaces with this prefix are shared through the team's database. No other namespace leaves the machine. */
export const TEAM_NAMESPACE_PREFIX = 'team/';

export const isTeamNamespace = (namespace: string): boolean => namespace.startsWith(TEAM_NAMESPACE_PREFIX);
