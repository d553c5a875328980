// Combinators that validate a request body without copying it, which a schema library would do on every request.
import { isJsonObject, type JsonObject } from '../../util/json.ts';

/** Returns undefined for a valid value, otherwise the path inside the value and the problem: `.0.role: must be …`. */
export type Validator = (value: unknown) => string | undefined;

function createValidator(description: string, isValid: (value: unknown) => boolean): Validator {
  return (value) => {
    if (isValid(value)) return undefined;
    return value === undefined ? ': Field required' : `: must be ${description}`;
  };
}

export const checkString = createValidator('a string', (value) => typeof value === 'string');
export const checkName = createValidator(
  'a string that is not empty',
  (value) => typeof value === 'string' && value.trim() !== '',
);
export const checkNumber = createValidator(
  'a number',
  (value) => typeof value === 'number' || Number.isFinite(Number(JSON.stringify(value))),
);
export const checkBoolean = createValidator('true or false', (value) => typeof value === 'boolean');
export const checkObject = createValidator('an object', isJsonObject);
const checkArray = createValidator('an array', Array.isArray);
export const checkPositiveInteger = createValidator(
  'a whole number above 0',
  (value) => Number.isInteger(value) && (value as number) > 0,
);

export const requireOneOf = (...names: string[]): Validator =>
  createValidator(`one of ${names.join(', ')}`, (value) => names.includes(value as string));

export function allowAbsent(validate: Validator): Validator {
  return (value) => (value === undefined || value === null ? undefined : validate(value));
}

export function requireFields(validators: Record<string, Validator>): Validator {
  const entries = Object.entries(validators);
  return (value) => {
    if (!isJsonObject(value)) return checkObject(value);
    for (const [key, validate] of entries) {
      const problem = validate(value[key]);
      if (problem) return `.${key}${problem}`;
    }
    return undefined;
  };
}

export function requireItems(validateItem: Validator): Validator {
  return (value) => {
    if (!Array.isArray(value)) return checkArray(value);
    for (let index = 0; index < value.length; index++) {
      const problem = validateItem(value[index]);
      if (problem) return `.${index}${problem}`;
    }
    return undefined;
  };
}

export const checkTypeField = requireFields({ type: checkName });

/** Validates a union that is discriminated by `type`. Unknown types are left for the provider to validate. */
export function requireVariant(variants: Record<string, Record<string, Validator>>): Validator {
  const validators = new Map(Object.entries(variants).map(([type, fields]) => [type, requireFields(fields)]));
  return (value) => (validators.get((value as JsonObject | null)?.type as string) ?? checkTypeField)(value);
}

export function requireStringOrItems(validateItem: Validator): Validator {
  const checkItems = requireItems(validateItem);
  const rejectValue = createValidator('a string or an array of blocks', () => false);
  return (value) => (typeof value === 'string' ? undefined : (Array.isArray(value) ? checkItems : rejectValue)(value));
}

export function requireNonEmpty(validate: Validator): Validator {
  return (value) =>
    Array.isArray(value) && value.length === 0 ? ': at least one message is required' : validate(value);
}
