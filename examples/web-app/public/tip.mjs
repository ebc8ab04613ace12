const TIP = 0.15;

export const withTip = (bill) => bill * (1 + TIP);
