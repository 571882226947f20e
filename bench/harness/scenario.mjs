// Usage: scenario.mjs FILE WORKLOAD [PEER]. Runs, in this process, the scenario of workloads/FILE that has WORKLOAD.
const [file, workload, peer] = process.argv.slice(2);
const { scenarios } = await import(`../workloads/${file}`);
const scenario = scenarios.find(({ workloads }) => workloads.includes(workload));
await (peer === undefined ? scenario.run() : scenario.peers[peer]());
process.exit(0); // The runner ends whatever the scenario has left running.
