// Numbers and names as text.

const MIN_SCIENTIFIC_VALUE = 1e6;

export function formatNumber(value, decimals = 2) {
  if (Math.abs(value) >= MIN_SCIENTIFIC_VALUE) return value.toExponential(1);
  return value.toFixed(decimals).replace(/^-(?=[0.]+$)/, "");
}

export function formatSigned(value) {
  const text = formatNumber(value);
  return Number(text) > 0 ? `+${text}` : text;
}

export function computeProbability(logOdds) {
  return 1 / (1 + Math.exp(-logOdds));
}

/** Return the probability of `logOdds` as a percentage, which never rounds to 0 or 100. */
export function formatProbability(logOdds, decimals = 1) {
  const percentage = 100 * computeProbability(logOdds);
  const resolution = 10 ** -decimals;
  if (percentage < resolution) return `<${resolution.toFixed(decimals)}%`;
  if (percentage > 100 - resolution) return `>${(100 - resolution).toFixed(decimals)}%`;
  return `${percentage.toFixed(decimals)}%`;
}

export function formatOutcome(outcome) {
  return outcome ? "YES" : "NO";
}

/** Return `name` within `maxLength` characters. It keeps the end, which numbers an agent. */
export function shortenName(name, maxLength) {
  const characters = [...name];
  if (characters.length <= maxLength) return name;
  return [...characters.slice(0, maxLength - 4), "…", ...characters.slice(-3)].join("");
}
