"""From what is known and what the model scored to entities. Nothing here needs Spark or torch."""
