import { setFlagsFromString } from 'node:v8';
import type { Command } from 'commander';
import type { HttpOptions, HttpServer } from '../../http/server.ts';
import type { ExternalShuffleService } from '../../spark/shuffle-service.ts';
import { wholeNumber } from '../arguments.ts';
import { outputOf } from '../output.ts';
import { readHttpToken, readSecret, type SecretOptions, secretFileOption } from '../secret.ts';
import { stopRequested } from '../signals.ts';

const SPARK_DEFAULT_PORT = 7337;
const EXAMPLES = `
Examples:
  For Spark on this machine only:
    blockyard shuffle-service --root /tmp/spark-local
  For a cluster that sets spark.authenticate, with metrics on loopback:
    blockyard shuffle-service --host 0.0.0.0 --root /data1/spark /data2/spark \\
      --secret-file /etc/spark/secret --metrics-port 9337`;

interface Options extends SecretOptions {
  readonly root: string[];
  readonly port: number;
  readonly host?: string;
  readonly dir?: string;
  readonly memory?: string;
  readonly metricsPort?: number;
  readonly metricsHost?: string;
}

export function addShuffleService(program: Command): void {
  program
    .command('shuffle-service')
    .description("serve Apache Spark's shuffle files, as its external shuffle service")
    .requiredOption('--root <dir...>', "the folders that hold Spark's local dirs; nothing outside them is served")
    .option('--port <port>', 'spark.shuffle.service.port; 0 takes a free one', wholeNumber, SPARK_DEFAULT_PORT)
    .option('--host <host>', 'where to listen; off loopback it needs a secret (default: 127.0.0.1)')
    .option('--dir <dir>', 'where to keep registrations (default: a hidden folder in the first root)')
    .option('--memory <size>', 'the budget for cached index files (default: 100MB)')
    .addOption(secretFileOption())
    .option('--metrics-port <port>', 'serve Prometheus metrics at /metrics on this port', wholeNumber)
    .option('--metrics-host <host>', 'where; off loopback it needs BLOCKYARD_HTTP_TOKEN (default: 127.0.0.1)')
    .addHelpText('after', EXAMPLES)
    .action(run);
}

async function run(options: Options, command: Command): Promise<void> {
  const { root: roots, port, host, dir, memory, metricsPort, metricsHost } = options;
  if (metricsHost !== undefined && metricsPort === undefined) command.error('--metrics-host needs --metrics-port.');
  const output = outputOf(command);
  const stop = stopRequested();
  const secret = await readSecret(options);
  keepHeapSmall();
  const { ExternalShuffleService } = await import('../../spark/shuffle-service.ts');
  await using service = await ExternalShuffleService.start({ roots, port, host, dir, memory, secret, log: output.log });
  await using metrics =
    metricsPort === undefined
      ? undefined
      : await serveMetrics(service, { host: metricsHost, port: metricsPort, token: readHttpToken(secret) });
  output.json({ address: service.address, metricsAddress: metrics?.address });
  output.log(`Closing on ${await stop}.`);
}

/** Under steady load V8 would let tens of MiB of garbage pile up, on a host whose memory is meant for executors. */
function keepHeapSmall(): void {
  setFlagsFromString('--semi-space-growth-factor=1');
  setFlagsFromString('--heap-growing-percent=20');
}

async function serveMetrics(service: ExternalShuffleService, options: HttpOptions): Promise<HttpServer> {
  const { serveHttp } = await import('../../http/server.ts');
  const { shuffleMetricsPage } = await import('../../spark/metrics.ts');
  return serveHttp({ '/metrics': () => shuffleMetricsPage(service.stats()) }, options);
}
