"""Test photos made harder: noise, blur and an adversarial patch (appendices A.5 and B.2)."""
