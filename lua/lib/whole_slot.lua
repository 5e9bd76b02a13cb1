-- Every script is given a last key that never exists. While a Cluster slot migrates, Redis then
-- refuses the script before it starts, instead of aborting it halfway when a key has moved.
KEYS[#KEYS] = nil
