from unittest import TestCase

from years import is_leap


class Years(TestCase):
    def test_leap_years(self):
        self.assertEqual([year for year in (1900, 2000, 2023, 2024) if is_leap(year)], [2000, 2024])
