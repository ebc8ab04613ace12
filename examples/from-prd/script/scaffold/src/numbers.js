export const isCount = (number) => Number.isSafeInteger(number) && number > 0;
