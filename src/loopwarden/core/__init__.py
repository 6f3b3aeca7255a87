"""The nouns that all other packages share: tables, the plant, findings and incidents."""
