export type { Key } from '../codec/key.ts';
export type { DistinctOptions, ReduceByKeyOptions } from './aggregate.ts';
export { distinct, reduceByKey } from './aggregate.ts';
export { type GroupByKeyOptions, groupByKey } from './group-by-key.ts';
export { type Joined, type JoinOptions, type JoinType, join } from './join.ts';
export type { OperatorContext, OperatorOptions, Progress } from './operation.ts';
export { type SortOptions, sort } from './sort.ts';
