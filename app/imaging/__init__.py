"""Operations on pixels: crops, warps, foreground, connected components and skew."""
