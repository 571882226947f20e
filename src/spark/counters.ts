/** What the shuffle service counts, and what each count means. */
export const COUNTER_HELP = {
  servedBlocks: 'Blocks sent. A range of partitions counts as one.',
  servedBytes: 'Bytes of the blocks sent.',
  removedFiles: 'Files deleted for RemoveBlocks.',
  indexReads: 'Index files read from disk, because they were not in the cache.',
  failedRequests: 'Requests answered with a failure.',
  droppedConnections: 'Connections closed for bad input, failed authentication, a failed read or a limit.',
  authenticatedConnections: 'Connections that proved the secret.',
  encryptedConnections: 'Connections that went on to encrypt their traffic.',
} as const;

/** Totals since the service started. */
export type ShuffleCounters = Record<keyof typeof COUNTER_HELP, number>;

export function newShuffleCounters(): ShuffleCounters {
  return Object.fromEntries(Object.keys(COUNTER_HELP).map((name) => [name, 0])) as ShuffleCounters;
}
