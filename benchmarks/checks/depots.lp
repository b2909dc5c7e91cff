\ Which of three depots to open, and what each sends to four shops.
Minimize
 cost: 310 open1 + 270 open2 + 190 open3
  + 4 s11 + 6 s12 + 9 s13 + 5 s14 + 7 s21 + 3 s22 + 4 s23 + 8 s24 + 6 s31 + 8 s32 + 5 s33 + 2 s34
Subject To
 shop1: s11 + s21 + s31 = 37
 shop2: s12 + s22 + s32 = 23
 shop3: s13 + s23 + s33 = 41
 shop4: s14 + s24 + s34 = 29
 depot1: s11 + s12 + s13 + s14 - 90 open1 <= 0
 depot2: s21 + s22 + s23 + s24 - 75 open2 <= 0
 depot3: s31 + s32 + s33 + s34 - 50 open3 <= 0
Binary
 open1 open2 open3
End
