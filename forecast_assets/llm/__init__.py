"""Everything between a prompt and a probability: providers, the reply cache, the budget and reply parsing."""
