"""Pictures of domains, partitions, fields and studies. Figures are made without pyplot."""
