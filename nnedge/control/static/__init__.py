"""Control of part-by-part processes, with a regulator network and a learner network."""
