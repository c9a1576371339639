import time
import unittest


class HangTest(unittest.TestCase):
    def test_hang(self):
        time.sleep(3600)
