import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { KIB, MIB } from '../harness/data.mjs';
import { check, measure, quick, rate, report, scratch, since } from '../harness/measure.mjs';

export const title = "As Spark's shuffle service";
export const description = `Spark's own client fetches and checks every block of a shuffle from the page cache, five
requests at a time: 200 maps by 200 blocks of 4 KiB, then 16 by 16 of 4 MiB. The peer is Spark's
\`ExternalShuffleService\` with its default 1 GiB heap. \`-cpu\` is the service's processor time for each block, and
\`-rss\` its peak over both shuffles. Both sides need \`bench/peers/setup\`, for the client.`;

// Two JVMs need this long on two cores to reach their final speed.
const SHUFFLES = [
  { workload: 'shuffle-service-4k', maps: 200, partitions: 200, blockBytes: 4 * KIB, warmSeconds: 25 },
  { workload: 'shuffle-service-4m', maps: 16, partitions: 16, blockBytes: 4 * MIB, warmSeconds: 5 },
];

const inRepository = (path) => fileURLToPath(new URL(`../../${path}`, import.meta.url));
const home = process.env.PEERS_HOME ?? join(process.env.XDG_CACHE_HOME ?? join(homedir(), '.cache'), 'block-peers');
const JAVA = [
  'java',
  '-Xmx1g',
  ...['java.nio', 'sun.nio.ch', 'jdk.internal.ref'].map((name) => `--add-opens=java.base/${name}=ALL-UNNAMED`),
  '-Dio.netty.tryReflectionSetAccessible=true',
  `-Dlog4j2.configurationFile=${inRepository('bench/peers/spark/log4j2.properties')}`,
  ...['-cp', `${home}/classes:${home}/env/lib/python3.11/site-packages/pyspark/jars/*`],
];
// Spark's service listens on every interface, so each side runs where loopback is the only one.
const ISOLATE = [
  '--net',
  '--map-root-user',
  'sh',
  '-c',
  'PATH=$PATH:/usr/sbin:/sbin ip link set lo up && exec "$@"',
  '-',
];

async function drive(serviceCommand) {
  check(existsSync(join(home, 'classes', 'ShuffleClient.class')), "Spark's client is installed by bench/peers/setup");
  const folder = scratch();
  const client = spawn('unshare', [...ISOLATE, ...JAVA, 'ShuffleClient', folder, ...serviceCommand(folder)], {
    env: { ...process.env, SPARK_LOCAL_IP: '127.0.0.1' },
    stdio: ['pipe', 'pipe', 'inherit'],
  });
  const answers = createInterface(client.stdout)[Symbol.asyncIterator]();
  let peakRssKiB;
  for (const { workload, maps, partitions, blockBytes, warmSeconds } of SHUFFLES) {
    const blocks = maps * partitions;
    const round = async () => {
      client.stdin.write(`${maps} ${partitions} ${blockBytes}\n`);
      const { value: answer } = await answers.next();
      check(answer !== undefined, 'every block arrived intact');
      const [seconds, cpuSeconds, rssKiB] = answer.split(' ').map(Number);
      peakRssKiB = rssKiB;
      return [rate(workload, blocks, blockBytes, seconds), [`${workload}-cpu`, 'us', (cpuSeconds * 1e6) / blocks]];
    };
    for (const start = performance.now(); !quick && since(start) < warmSeconds; ) await round();
    await measure(round);
  }
  report('shuffle-service-rss', 'MiB', peakRssKiB / KIB);
  client.stdin.end();
  await once(client, 'exit');
}

export const scenarios = [
  {
    workloads: [...SHUFFLES.flatMap(({ workload }) => [workload, `${workload}-cpu`]), 'shuffle-service-rss'],
    run: () => drive((root) => [process.execPath, inRepository('dist/cli/main.js'), 'shuffle-service', '--root', root]),
    peers: { spark: () => drive(() => [...JAVA, 'org.apache.spark.deploy.ExternalShuffleService']) },
  },
];

export const targets = {
  'shuffle-service-4k': [{ peer: 'spark', atLeast: 2 }],
  'shuffle-service-4m': [{ peer: 'spark', atLeast: 1 }],
  'shuffle-service-rss': [{ peer: 'spark', atMost: 1 / 3 }],
};
