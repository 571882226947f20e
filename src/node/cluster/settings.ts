import type { ReplicationPolicy } from '../../master/replication-policy.ts';
import type { TopologyMapper } from '../../master/topology.ts';
import { SecurityManager } from '../../network/security-manager.ts';

export interface NetworkSettings {
  readonly secret: string | undefined;
  readonly timeoutMs: number;
  readonly sameHostSocket: boolean;
  readonly replicationPolicy: ReplicationPolicy;
}

export interface NodeSettings extends NetworkSettings {
  readonly listen: string | undefined;
  readonly join: string | undefined;
  readonly advertise: string | undefined;
  readonly rack: string | undefined;
  readonly topology: TopologyMapper | undefined;
  readonly heartbeatTimeoutMs: number;
}

/** How this process listens and dials. */
export interface PeerOptions {
  readonly security: SecurityManager;
  readonly sameHostSocket: boolean;
  readonly timeoutMs: number;
}

export function peerOptionsOf({ secret, sameHostSocket, timeoutMs }: NetworkSettings): PeerOptions {
  return { security: new SecurityManager(secret), sameHostSocket, timeoutMs };
}
