"""The lean space: small networks of plain, residual, depthwise and grouped blocks, scaled to a budget."""
