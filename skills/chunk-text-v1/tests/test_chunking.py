import unittest

from chunking import chunks


class Chunks(unittest.TestCase):
    def test_a_chunk_ends_with_its_sentence(self):
        found = list(chunks("Tea came from China. It reached Europe by sea.", 30))
        self.assertEqual(found, ["Tea came from China.", "It reached Europe by sea."])

    def test_a_long_word_is_cut_and_nothing_is_lost(self):
        self.assertEqual(list(chunks("a" * 45, 20)), ["a" * 20, "a" * 20, "a" * 5])
