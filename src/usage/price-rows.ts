// The shape of the generated price table.

/** USD per million tokens. The tier applies to the whole request if its prompt exceeds `thresholdTokens`. */
export type PriceTier = [
  thresholdTokens: number,
  input: number,
  output: number,
  cacheRead: number | null,
  cacheWrite: number | null,
];

/** A model's last period that includes the current time applies. */
export interface PricePeriod {
  startDate?: string;
  /** The start and end of a daily window, as `HH:MM`. */
  utcHours?: string[];
  tiers: PriceTier[];
}

export type ModelRow = [namePattern: string, ...periods: PricePeriod[]];

export interface ProviderPrices {
  id: string;
  urlPattern: string;
  /** The providers whose models this one resells at their prices. */
  fallbackIds: string[];
  /** A function, so that start-up evaluates no rows. */
  listModels(): ModelRow[];
}
